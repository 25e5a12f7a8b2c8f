"""Dispatch, claim, analyse, save, recover."""
