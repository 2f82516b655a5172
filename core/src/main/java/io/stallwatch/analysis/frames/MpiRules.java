package io.stallwatch.analysis.frames;

import static io.stallwatch.analysis.frames.FramePattern.matchFunction;
import static io.stallwatch.analysis.frames.FramePattern.matchLibrary;

import io.stallwatch.evidence.Frame;
import io.stallwatch.evidence.Frame.Language;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** MPI implementations, and the transports and process managers below them. */
public final class MpiRules extends LibraryRules {
  /** The name that reports give to an MPI call whose function has no symbol. */
  public static final String UNNAMED_CALL = "MPI";

  private static final FramePattern LIBRARY =
      matchLibrary(
          "libmpi libmpich libmpifort libmpichfort libmpicxx libmpichcxx"
              + " libmpi_abi libmpi_cxx libmpi_java libmpi_mpifh libmpi_usempi"
              + " libmpi_usempif08 libmpi_usempi_ignore_tkr libmpi_ibm libmpi_ibm_*"
              + " libmpi_cray libmpi_gnu libmpi_gnu_* libmpi_intel libmpi_nvidia"
              + " libmpi_gtl_cuda libmpich_* libmpifort_*");

  /** C's MPI_Barrier, its profiling alias PMPI_Barrier, and Fortran's mpi_barrier_. */
  private static final Pattern SYMBOL =
      Pattern.compile("P?MPI_([A-Z][a-z_]+)|p?mpi_([a-z_]+?)(?:_f08)?_+");

  /** The standard routines that communicate. They also identify a statically linked MPI. */
  private static final Pattern COMMUNICATING_ROUTINE =
      Pattern.compile(
          "(?i)(i?(barrier|bcast|(neighbor_)?(allgatherv?|alltoall[vw]?)|gatherv?|scatterv?"
              + "|(all)?reduce|reduce_scatter(_block)?|(ex)?scan|[brs]?send|m?recv|m?probe"
              + "|sendrecv(_replace)?)|(wait|test)(all|any|some)?|start(all)?|init(_thread)?"
              + "|finalize|buffer_detach|r?(put|get|accumulate|get_accumulate)"
              + "|(cart|graph|dist_graph|intercomm)_(create(_adjacent)?|sub|merge)"
              + "|comm_(i?dup(_with_info)?|split(_type)?|create(_group|_from_group)?|free|accept"
              + "|connect|disconnect|join|spawn(_multiple)?)"
              + "|win_(create(_dynamic)?|allocate(_shared)?|free|fence|start|complete|post|wait"
              + "|(un)?lock(_all)?|flush(_local)?(_all)?))(_c)?");

  /** The standard routines that are not reported as a wait for peers, whatever they call. */
  private static final NameSet LOCAL_ROUTINES =
      NameSet.parseEntries(
          "Abort Wtime Alloc_mem Free_mem File_* Type_* Pack Pack_* Unpack Unpack_*");

  MpiRules() {
    super(
        declareTrait(FrameTrait.INFRASTRUCTURE, LIBRARY),
        declareTrait(
            FrameTrait.INFRASTRUCTURE,
            matchLibrary(
                "libopen-pal libopen-rte mca_* libpmi libpmi2 libpmix libucp libucs"
                    + " libuct libuct_* libucm libucm_* libucc libucc_* libfabric libibverbs")),
        declareTrait(FrameTrait.BUSY_WAIT, matchFunction("opal_progress ucp_worker_progress")));
  }

  @Override
  @Nullable PeerCall findPeerCall(Frame frame) {
    Matcher symbol = SYMBOL.matcher(frame.function());
    if (frame.language() != Language.NATIVE || !symbol.matches()) {
      return null;
    }
    String name = symbol.group(1) != null ? symbol.group(1) : symbol.group(2);
    String routine = Character.toUpperCase(name.charAt(0)) + name.substring(1);
    boolean isLocal = LOCAL_ROUTINES.containsName(routine);
    return isLocal
            || LIBRARY.matchesFrame(frame)
            || COMMUNICATING_ROUTINE.matcher(routine).matches()
        ? new PeerCall("MPI_" + routine, !isLocal)
        : null;
  }

  static boolean containsUnnamedFrame(List<Frame> stack) {
    return stack.stream()
        .anyMatch(frame -> frame.function().isEmpty() && LIBRARY.matchesFrame(frame));
  }

  @Override
  boolean ownsThread(String threadName) {
    return threadName.startsWith("pmix") || threadName.startsWith("async");
  }
}
