"""Files as people and vendors save them, read into tables of dates and numbers."""
