"""Policies and demonstrations in other libraries' formats."""
