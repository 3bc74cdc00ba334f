"""Subjects from frame to frame."""
