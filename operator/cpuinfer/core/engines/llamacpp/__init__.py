"""All that is known of llama.cpp: its file format, its flags, its memory and its log."""
