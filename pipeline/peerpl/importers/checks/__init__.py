"""Tests that only ask: they refuse a log or let it pass, and change nothing."""
