"""Bridges to optional packages, which nothing else imports."""
