"""The DAGs' tasks and operators, which call the engine, and the plugin that serves its pages."""
