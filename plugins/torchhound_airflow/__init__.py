"""What the DAGs are made of: thin tasks around the engine."""
