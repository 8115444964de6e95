"""How each kind of agent is started. A kind's module has its name, with '_' for '-', and defines ADAPTER."""
