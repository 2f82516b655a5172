#ifndef SW_COMMAND_LINE_H
#define SW_COMMAND_LINE_H

#include "util/base.h"

/* If `name` is empty, sets it to the program's name or, for an interpreter, to that of its script or module. */
void sw_get_program_name(char *name, size_t size);

/* Returns true if the program was started as a notebook kernel or a REPL. */
bool sw_program_is_interactive(void);

/* Returns true if stdin is a foreground terminal in noncanonical mode, as line editors set it while they read input. */
bool sw_is_line_editor_active(void);

#endif
