"""Measuring models: errors, top-N quality, cross-validation and tuning."""
