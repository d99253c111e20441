"""The data that the layers share: builds, jobs, results and machines. Nothing here reads or writes."""
