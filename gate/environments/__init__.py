"""Where each side's code runs: its interpreter, its variables, and the control's checkout."""
