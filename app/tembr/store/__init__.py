"""Enrolments in SQL."""
