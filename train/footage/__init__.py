"""Unlabelled footage: from videos and image folders to patches that hold a subject."""
