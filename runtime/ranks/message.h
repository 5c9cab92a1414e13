#pragma once

#include "attnrt/result.h"

#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// What ranks tell each other. They are one program on machines of one kind, so values travel as
// they lie in memory.
namespace attnrt {

/// From rank 0, followed by the number of an engine.
enum class Command : uint8_t { Start, JoinPeers, LeavePeers, Step, Stop, Finish };

class MessageWriter {
public:
  template <class T>
  MessageWriter &put(const T &value) {
    static_assert(std::is_trivially_copyable_v<T>);
    bytes_.append(reinterpret_cast<const char *>(&value), sizeof value);
    return *this;
  }

  template <class List>
  MessageWriter &putAll(const List &values) {
    put(values.size());
    bytes_.append(reinterpret_cast<const char *>(values.data()),
                  values.size() * sizeof *values.data());
    return *this;
  }

  /// Keeps its memory.
  MessageWriter &restart() {
    bytes_.clear();
    return *this;
  }

  std::string_view bytes() const { return bytes_; }

private:
  std::string bytes_;
};

/// Past the message's end, it reads zeros and empty lists.
class MessageReader {
public:
  explicit MessageReader(std::string_view bytes) : rest_(bytes) {}

  template <class T>
  T take() {
    T value = {};
    copy(&value, sizeof value);
    return value;
  }

  template <class List>
  void takeAll(List &values) {
    values.resize(std::min(take<size_t>(), rest_.size() / sizeof *values.data()));
    copy(values.data(), values.size() * sizeof *values.data());
  }

private:
  void copy(void *to, size_t bytes) {
    rest_.remove_prefix(rest_.copy(static_cast<char *>(to), bytes));
  }

  std::string_view rest_;
};

} // namespace attnrt
