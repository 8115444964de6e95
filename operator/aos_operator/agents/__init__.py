"""How each kind of agent is started. A kind is a file in presets/, or a module that defines ADAPTER."""
