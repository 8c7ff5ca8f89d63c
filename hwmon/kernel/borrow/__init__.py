"""Make a stopped task run calls for us, and put it back as it was. Only the editor uses this."""
