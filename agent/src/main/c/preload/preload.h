/* The components of the preloaded core. Its constructor calls each once, before the program's main. */
#ifndef SW_PRELOAD_H
#define SW_PRELOAD_H

#include "record/layout.h"
#include "util/base.h"

/* Returns false for a copy of the core that a JVM has extracted for itself. */
bool sw_is_preloaded(void);

/*
 * Resolves the libc functions that the core interposes. This is done early, because at exit the loader's lock may be
 * held by a hung thread.
 */
void sw_resolve_interposed_functions(void);

/* If the core is not preloaded, redirects the exit and send imports of all loaded libraries to its interposers. */
void sw_install_interposers(void);

/*
 * Configures the core. `variables` are the option variables from which `settings` was built. If this process's
 * variables differ, `command` rebuilds the settings at the first GPU call. Both lists are NULL-terminated.
 */
void sw_configure_from_run(struct sw_settings *settings, char **variables, char **command);

/* Call if this process's JVM cannot load the agent. Logs a warning if the driver probe is disabled too. */
void sw_handle_agent_load_failure(void);

/* If this process is the run's command and exits with a failure, runs `command` to print the job report. */
void sw_register_job_report_hook(const struct sw_settings *settings, char **command);

#endif
