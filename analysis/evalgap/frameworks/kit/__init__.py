"""The shared parts of every framework's model: facts to declare, tools, agents and graph walks."""
