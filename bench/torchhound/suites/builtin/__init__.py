"""Suite files like any user's. They run in the build's environment, and the engine never imports them."""
