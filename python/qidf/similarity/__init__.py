"""The scripts, the install record, and how a field scores now."""
