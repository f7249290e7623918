"""Tembr tells who is speaking and whether a voice sounds male or female."""
