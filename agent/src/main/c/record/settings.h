#ifndef SW_SETTINGS_H
#define SW_SETTINGS_H

#include "record/layout.h"

/* The options of this process, which the record copies at the first GPU call. */
extern struct sw_settings sw_settings;

#endif
