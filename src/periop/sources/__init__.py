"""Readers and writers of outside formats. A reader only produces rows of our tables."""
