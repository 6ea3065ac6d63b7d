"""Turns the profile and the trials into answers, tables and plots."""
