#ifndef SW_STARTUP_H
#define SW_STARTUP_H

#include "record/layout.h"
#include "util/base.h"

/* Stores `settings` and installs the driver probe. Until the first GPU call, a later call replaces the settings. */
void sw_configure_core(const struct sw_settings *settings);

#endif
