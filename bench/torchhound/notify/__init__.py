"""Notifications: which ones are due, and sending them."""
