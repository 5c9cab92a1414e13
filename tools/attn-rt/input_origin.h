#pragma once

// Where standard input comes from. mpirun passes its own on to rank 0 through a pipe, so under
// mpirun these tell of that.
namespace attnrt::tool {

bool inputIsTerminal();

/// A file, a pipe or a socket, and no terminal or other device.
bool inputIsRedirected();

/// Whether a program that was started beside this one writes its output to standard input. The
/// shell waits for that one anyway.
bool followsInPipeline();

} // namespace attnrt::tool
