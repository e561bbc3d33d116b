// Gives the terminal back however this process ends, even by SIGKILL: another process waits to do it.
#pragma once

// Call before the terminal is changed, and after setupterm.
void terminal_guard_post(void);
void terminal_guard_dismiss(void);
