"""The mathematics that agents share, each piece written once."""
