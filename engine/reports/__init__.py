"""Run folders and the pages made from them."""
