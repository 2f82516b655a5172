#ifndef SW_HELPER_PERMIT_H
#define SW_HELPER_PERMIT_H

#include "util/base.h"

/*
 * Opens the directory of this process's record. Closing the descriptor releases its permit. Returns
 * -1 unless the directory exists and only this user can open it.
 */
int sw_open_permit_directory(void);

/*
 * Acquires a permit whose index is at least first_index. Returns false if other processes hold all such permits. If
 * `directory` is -1 or does not support locks, the helper count is unlimited and the result is true.
 */
bool sw_try_acquire_helper_permit(int directory, int first_index);

#endif
