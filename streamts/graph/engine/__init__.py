"""The compiled loop that turns ticks into rows, and the records that it works on."""
