"""Why a case changed between two builds: the functions and operators whose time differs."""
