"""The method of Spier et al., Scientific Reports, 2019."""
