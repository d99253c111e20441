"""Turns a build's name, such as `nightly:latest`, into a wheel and an environment that has it installed."""
