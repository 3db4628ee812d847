"""What a user would write instead of the monitor. None of it imports the monitor."""
