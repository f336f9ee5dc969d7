"""What every framework's model is built from: facts to declare, tools, agents and graph walks."""
