"""Peer implementations that several job groups share."""
