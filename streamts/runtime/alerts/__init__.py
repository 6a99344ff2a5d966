"""Alerts as objects: from event columns and feed faults, to sentences and episodes."""
