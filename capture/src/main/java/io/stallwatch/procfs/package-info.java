/** Read-only access to /proc. The serve command may use no other package of this module. */
@NullMarked
package io.stallwatch.procfs;

import org.jspecify.annotations.NullMarked;
