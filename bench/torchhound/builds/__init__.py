"""From the way a build is written to an environment that holds it."""
