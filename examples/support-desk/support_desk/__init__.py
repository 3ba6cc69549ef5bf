"""A shop's support agent, and scripted customers to try it on."""
