// Made from dialects/attn/*.td by `cmake --build build -t generated`. Do not edit.

struct KernelTraits {
  /// Of its alternative in Kernel.
  int index = 0;
  /// It is an Attention, or holds one.
  bool attends = false;
  /// Every rank of a sharded plan launches it, in the same order.
  bool collective = false;
  /// A token reads one row of its weights.
  bool looksUp = false;
  /// A token reads only the part of its weights that was chosen for it.
  bool routed = false;
  /// Each row of `out` is computed alone, without the step or the cache.
  bool rowwise = false;
  /// It writes to the cache, so it runs even if no logits are wanted.
  bool writesState = false;
  /// Of a rowwise kernel.
  int flopsPerOutput = 0;
};

namespace kernel {

struct Embed {
  static constexpr KernelTraits kTraits = {.index = 0, .looksUp = true};
  Matrix table;
  const Tensor *out = nullptr;
  float alpha = 1;
  int64_t firstToken = 0;
  int64_t allTokens = 0;
};

struct RmsNorm {
  static constexpr KernelTraits kTraits = {.index = 1, .rowwise = true, .flopsPerOutput = 4};
  const Tensor *input = nullptr;
  Norm norm;
  const Tensor *out = nullptr;
  const Tensor *residual = nullptr;
};

struct Linear {
  static constexpr KernelTraits kTraits = {.index = 2};
  const Tensor *input = nullptr;
  Matrix matrix;
  const Tensor *out = nullptr;
  float alpha = 1;
  Norm norm;
  const float *bias = nullptr;
  bool swiglu = false;
  const Tensor *residual = nullptr;
  Gating gating;
};

struct Gemm {
  static constexpr KernelTraits kTraits = {.index = 3};
  const Tensor *a = nullptr;
  const Tensor *b = nullptr;
  const Tensor *out = nullptr;
  float alpha = 1;
  bool transposeB = false;
};

struct Copy {
  static constexpr KernelTraits kTraits = {.index = 4};
  const Tensor *input = nullptr;
  const Tensor *out = nullptr;
};

struct SelectRows {
  static constexpr KernelTraits kTraits = {.index = 5};
  const Tensor *input = nullptr;
  const Tensor *out = nullptr;
};

struct Unary {
  static constexpr KernelTraits kTraits = {.index = 6, .rowwise = true, .flopsPerOutput = 1};
  using Kind = attnrt::UnaryKind;
  UnaryKind kind = {};
  const Tensor *input = nullptr;
  float factor = 1;
  const Tensor *out = nullptr;
};

struct Binary {
  static constexpr KernelTraits kTraits = {.index = 7, .rowwise = true, .flopsPerOutput = 1};
  using Kind = attnrt::BinaryKind;
  BinaryKind kind = {};
  const Tensor *lhs = nullptr;
  const Tensor *rhs = nullptr;
  const Tensor *out = nullptr;
};

struct BiasAdd {
  static constexpr KernelTraits kTraits = {.index = 8, .rowwise = true, .flopsPerOutput = 1};
  const Tensor *input = nullptr;
  const float *bias = nullptr;
  const Tensor *out = nullptr;
};

struct RopeTable {
  static constexpr KernelTraits kTraits = {.index = 9};
  const float *frequencies = nullptr;
  float amplitude = 1;
  const Tensor *out = nullptr;
  int64_t shortContext = 0;
  const float *longFrequencies = nullptr;
  float stretch = 0;
  int64_t delay = 0;
};

struct Rope {
  static constexpr KernelTraits kTraits = {.index = 10, .rowwise = true, .flopsPerOutput = 3};
  const Tensor *input = nullptr;
  const Tensor *angles = nullptr;
  const Tensor *out = nullptr;
  bool adjacent = false;
  bool trailing = false;
  bool inverse = false;
};

struct CacheAppend {
  static constexpr KernelTraits kTraits = {.index = 11, .writesState = true};
  CacheLayer layer;
  const Tensor *keys = nullptr;
  const Tensor *values = nullptr;
  Norm norm;
  const Tensor *angles = nullptr;
  bool adjacent = false;
  bool trailing = false;
};

struct CacheRead {
  static constexpr KernelTraits kTraits = {.index = 12};
  CacheLayer layer;
  using Stream = attnrt::CacheStream;
  CacheStream stream = {};
  const Tensor *out = nullptr;
};

struct MobaSelect {
  static constexpr KernelTraits kTraits = {.index = 13};
  CacheLayer layer;
  const Tensor *queries = nullptr;
  Moba moba;
  const Tensor *out = nullptr;
  const Tensor *latentQueries = nullptr;
};

struct Mask {
  static constexpr KernelTraits kTraits = {.index = 14};
  const Tensor *input = nullptr;
  int64_t window = 0;
  const Tensor *selection = nullptr;
  const Tensor *out = nullptr;
  const Tensor *positions = nullptr;
  bool chunked = false;
  int64_t stride = 1;
};

struct Softmax {
  static constexpr KernelTraits kTraits = {.index = 15, .rowwise = true, .flopsPerOutput = 4};
  const Tensor *input = nullptr;
  const Tensor *out = nullptr;
  const float *sinks = nullptr;
  const Tensor *beside = nullptr;
};

struct Attention {
  static constexpr KernelTraits kTraits = {.index = 16, .attends = true};
  CacheLayer layer;
  const Tensor *queries = nullptr;
  const Tensor *out = nullptr;
  float scale = 1;
  using PrefillKernel = attnrt::AttentionKernel;
  AttentionKernel prefillKernel = {};
  using DecodeKernel = attnrt::AttentionKernel;
  AttentionKernel decodeKernel = {};
  int64_t window = 0;
  Moba moba;
  Norm norm;
  const Tensor *angles = nullptr;
  const float *sinks = nullptr;
  float softCap = 0;
  bool chunked = false;
  bool adjacent = false;
  bool trailing = false;
  Sketch sketch;
};

struct LayerNorm {
  static constexpr KernelTraits kTraits = {.index = 17, .rowwise = true, .flopsPerOutput = 6};
  const Tensor *input = nullptr;
  Norm norm;
  const float *bias = nullptr;
  const Tensor *out = nullptr;
};

struct HeadLinear {
  static constexpr KernelTraits kTraits = {.index = 18};
  const Tensor *input = nullptr;
  MatrixStack matrices;
  const Tensor *out = nullptr;
};

struct Route {
  static constexpr KernelTraits kTraits = {.index = 19};
  const Tensor *logits = nullptr;
  const float *bias = nullptr;
  using Score = attnrt::ExpertScore;
  ExpertScore score = {};
  int64_t groups = 1;
  int64_t keptGroups = 1;
  using GroupScore = attnrt::GroupScore;
  GroupScore groupScore = {};
  bool normalise = false;
  float scale = 1;
  const Tensor *out = nullptr;
  const Tensor *chosen = nullptr;
  const float *gains = nullptr;
};

struct Experts {
  static constexpr KernelTraits kTraits = {.index = 20, .routed = true};
  const Tensor *input = nullptr;
  const Tensor *routes = nullptr;
  MatrixStack gateUp;
  MatrixStack down;
  const Tensor *residual = nullptr;
  const Tensor *out = nullptr;
  const float *gateUpBias = nullptr;
  const float *downBias = nullptr;
  bool weighsInput = false;
  Gating gating;
  int64_t firstExpert = 0;
  int64_t allExperts = 0;
};

struct DsaSelect {
  static constexpr KernelTraits kTraits = {.index = 21};
  CacheLayer layer;
  const Tensor *queries = nullptr;
  const Tensor *weights = nullptr;
  const Tensor *out = nullptr;
};

struct LatentAttention {
  static constexpr KernelTraits kTraits = {.index = 22, .attends = true};
  Attention attention;
  const Tensor *positions = nullptr;
  MatrixStack keyUp;
  MatrixStack valueUp;
  MatrixStack queryDown;
};

struct TiedAttention {
  static constexpr KernelTraits kTraits = {.index = 23, .attends = true};
  Attention attention;
  CacheLayer pooled;
  const Tensor *positions = nullptr;
};

struct Pool {
  static constexpr KernelTraits kTraits = {.index = 24};
  CacheLayer layer;
  const float *bias = nullptr;
  int64_t stride = 0;
  const Tensor *out = nullptr;
};

struct MergeStreams {
  static constexpr KernelTraits kTraits = {.index = 25, .rowwise = true, .flopsPerOutput = 8};
  const Tensor *streams = nullptr;
  const Tensor *logits = nullptr;
  const float *scales = nullptr;
  const float *bias = nullptr;
  float epsilon = 1;
  const Tensor *out = nullptr;
};

struct UpdateStreams {
  static constexpr KernelTraits kTraits = {.index = 26, .rowwise = true, .flopsPerOutput = 10};
  const Tensor *streams = nullptr;
  const Tensor *logits = nullptr;
  const float *scales = nullptr;
  const float *bias = nullptr;
  const Tensor *update = nullptr;
  float epsilon = 1;
  int64_t iterations = 0;
  const Tensor *out = nullptr;
};

struct SketchSelect {
  static constexpr KernelTraits kTraits = {.index = 27};
  CacheLayer layer;
  const Tensor *queries = nullptr;
  const Tensor *latentQueries = nullptr;
  Sketch sketch;
  const Tensor *out = nullptr;
};

struct Gate {
  static constexpr KernelTraits kTraits = {.index = 28, .rowwise = true, .flopsPerOutput = 8};
  const Tensor *gate = nullptr;
  const Tensor *up = nullptr;
  const Tensor *residual = nullptr;
  Gating gating;
  const Tensor *out = nullptr;
};

struct ScaleBy {
  static constexpr KernelTraits kTraits = {.index = 29, .rowwise = true, .flopsPerOutput = 1};
  const Tensor *input = nullptr;
  const float *factor = nullptr;
  const Tensor *out = nullptr;
};

struct ScaleByPosition {
  static constexpr KernelTraits kTraits = {.index = 30};
  const Tensor *input = nullptr;
  float beta = 1;
  int64_t period = 0;
  int64_t offset = 0;
  const Tensor *out = nullptr;
};

struct CausalConv {
  static constexpr KernelTraits kTraits = {.index = 31, .writesState = true};
  CacheLayer layer;
  const Tensor *input = nullptr;
  const float *filter = nullptr;
  int64_t taps = 0;
  bool silu = false;
  const Tensor *out = nullptr;
};

struct DeltaRule {
  static constexpr KernelTraits kTraits = {.index = 32, .writesState = true};
  CacheLayer layer;
  const Tensor *queries = nullptr;
  const Tensor *keys = nullptr;
  const Tensor *values = nullptr;
  const Tensor *decay = nullptr;
  const Tensor *strength = nullptr;
  const float *logRate = nullptr;
  const float *decayBias = nullptr;
  Norm norm;
  const Tensor *gate = nullptr;
  const Tensor *out = nullptr;
};

struct SparseFfn {
  static constexpr KernelTraits kTraits = {.index = 33};
  const Tensor *input = nullptr;
  Matrix gate;
  Matrix down;
  Matrix up;
  const float *gateBias = nullptr;
  const float *upBias = nullptr;
  const float *floors = nullptr;
  const Tensor *wanted = nullptr;
  const Tensor *residual = nullptr;
  Gating gating;
  const Tensor *out = nullptr;
};

struct AllReduce {
  static constexpr KernelTraits kTraits = {.index = 34, .collective = true};
  const Tensor *input = nullptr;
  const Tensor *out = nullptr;
};

struct Gather {
  static constexpr KernelTraits kTraits = {.index = 35, .collective = true};
  const Tensor *input = nullptr;
  int64_t unit = 0;
  const Tensor *out = nullptr;
};

} // namespace kernel

using Kernel = std::variant<
    kernel::Embed,
    kernel::RmsNorm,
    kernel::Linear,
    kernel::Gemm,
    kernel::Copy,
    kernel::SelectRows,
    kernel::Unary,
    kernel::Binary,
    kernel::BiasAdd,
    kernel::RopeTable,
    kernel::Rope,
    kernel::CacheAppend,
    kernel::CacheRead,
    kernel::MobaSelect,
    kernel::Mask,
    kernel::Softmax,
    kernel::Attention,
    kernel::LayerNorm,
    kernel::HeadLinear,
    kernel::Route,
    kernel::Experts,
    kernel::DsaSelect,
    kernel::LatentAttention,
    kernel::TiedAttention,
    kernel::Pool,
    kernel::MergeStreams,
    kernel::UpdateStreams,
    kernel::SketchSelect,
    kernel::Gate,
    kernel::ScaleBy,
    kernel::ScaleByPosition,
    kernel::CausalConv,
    kernel::DeltaRule,
    kernel::SparseFfn,
    kernel::AllReduce,
    kernel::Gather>;
