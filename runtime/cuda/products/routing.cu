// Choosing experts, grouping tokens by expert and adding their results, all without the host.

#include "runtime/cuda/products/product.cuh"
#include "runtime/cuda/products/products.h"

namespace attnrt::cuda::products {
namespace {

/// How many of values[0, count) come before values[i], largest first and ties to the lower index.
/// A NaN comes before nothing.
__device__ int placeOf(const float *values, int count, int i) {
  const float own = values[i];
  int place = 0;
#pragma unroll 8
  for (int j = 0; j < count; ++j)
    place += (j < i ? values[j] >= own : values[j] > own) ? 1 : 0;
  return place;
}

__device__ float nanLast(float rank) { return fmaxf(rank, -INFINITY); }

/// A block for each token. With a few hundred experts, each counting those ahead of it is quicker
/// than rounds of maxima.
struct Route {
  static constexpr int kMaxThreads = 256;
  kernel::Route rule; // whose tensors are the host's
  Rows logits;
  Rows given;
  Rows out;
  int experts;
  int active;

  size_t sharedBytes() const {
    return kReductionBytes + (2 * experts + rule.groups + active) * sizeof(float);
  }

  __device__ void run() const {
    float *p = sharedMemory<float>() + kWarpSize; // [experts]
    float *ranks = p + experts;                   // [experts]; NaN outside the kept groups
    float *groupRanks = ranks + experts;          // [groups]
    int *chosen = reinterpret_cast<int *>(groupRanks + rule.groups); // [active]

    score(p);
    if (given.data == nullptr)
      choose(p, ranks, groupRanks, chosen);
    else
      for (int i = threadIdx.x; i < active; i += blockDim.x)
        chosen[i] = clampedIndex(given.at(blockIdx.x, 0)[i], experts - 1);
    __syncthreads();

    for (int i = threadIdx.x; i < active; i += blockDim.x) {
      float sum = 1e-20F;
      int lower = 0;
      for (int j = 0; j < active; ++j) {
        sum += p[chosen[j]];
        lower += chosen[j] < chosen[i] ? 1 : 0;
      }
      const int place = given.data == nullptr ? lower : i;
      const float gain = rule.gains != nullptr ? rule.gains[chosen[i]] : 1;
      out.at(blockIdx.x, 0)[place] = static_cast<float>(chosen[i]);
      out.at(blockIdx.x, 1)[place] = rule.scale * gain * p[chosen[i]] / (rule.normalise ? sum : 1);
    }
  }

  /// Best first.
  __device__ void choose(const float *p, float *ranks, float *groupRanks, int *chosen) const {
    for (int e = threadIdx.x; e < experts; e += blockDim.x)
      ranks[e] = nanLast(p[e] + (rule.bias != nullptr ? rule.bias[e] : 0));
    __syncthreads();
    if (rule.keptGroups < rule.groups)
      dropGroups(ranks, groupRanks);
    for (int e = threadIdx.x; e < experts; e += blockDim.x)
      if (!isnan(ranks[e]))
        if (const int place = placeOf(ranks, experts, e); place < active)
          chosen[place] = e;
  }

  __device__ void score(float *p) const {
    const float *row = logits.at(blockIdx.x, 0);
    if (rule.score == kernel::Route::Score::Sigmoid) {
      for (int e = threadIdx.x; e < experts; e += blockDim.x)
        p[e] = 1 / (1 + expf(-row[e]));
      return;
    }
    if (rule.score == kernel::Route::Score::SqrtSoftplus) {
      for (int e = threadIdx.x; e < experts; e += blockDim.x)
        p[e] = sqrtf(row[e] > 20 ? row[e] : log1pf(expf(row[e])));
      return;
    }
    float largest = -INFINITY, sum = 0;
    for (int e = threadIdx.x; e < experts; e += blockDim.x)
      largest = fmaxf(largest, p[e] = row[e]);
    largest = blockMax(largest);
    for (int e = threadIdx.x; e < experts; e += blockDim.x)
      sum += p[e] = expf(p[e] - largest);
    sum = blockSum(sum);
    for (int e = threadIdx.x; e < experts; e += blockDim.x)
      p[e] /= sum;
  }

  __device__ void dropGroups(float *ranks, float *groupRanks) const {
    const int groups = static_cast<int>(rule.groups), size = experts / groups;
    const bool addsTwo = rule.groupScore == kernel::Route::GroupScore::BestTwo && size > 1;
    for (int group = threadIdx.x; group < groups; group += blockDim.x) {
      float best = -INFINITY, second = -INFINITY;
      for (int e = group * size; e < (group + 1) * size; ++e) {
        second = fmaxf(second, fminf(best, ranks[e]));
        best = fmaxf(best, ranks[e]);
      }
      groupRanks[group] = nanLast(addsTwo ? best + second : best);
    }
    __syncthreads();
    for (int e = threadIdx.x; e < experts; e += blockDim.x)
      if (placeOf(groupRanks, groups, e / size) >= rule.keptGroups)
        ranks[e] = NAN;
    __syncthreads();
  }
};

/// A counting sort in one block. The order within an expert varies, which changes no result.
struct Group {
  static constexpr int kMaxThreads = 1024;
  Product product;
  Groups groups;

  __device__ int expertOf(int route) const {
    return routedMatrix(product, {route / product.heads, route % product.heads});
  }

  __device__ void run() const {
    const int experts = product.weights.count, routes = product.tokens * product.heads;
    int *next = sharedMemory<int>(); // [experts]: counts, then where the next route goes
    for (int e = threadIdx.x; e < experts; e += blockDim.x)
      next[e] = 0;
    __syncthreads();
    for (int route = threadIdx.x; route < routes; route += blockDim.x)
      if (const int expert = expertOf(route); expert >= 0)
        atomicAdd(&next[expert], 1);
    __syncthreads();
    if (warpIndex() == 0)
      cutTiles(next);
    __syncthreads();
    for (int route = threadIdx.x; route < routes; route += blockDim.x)
      if (const int expert = expertOf(route); expert >= 0)
        groups.order[atomicAdd(&next[expert], 1)] = route;
  }

  __device__ void cutTiles(int *next) const {
    const int size = groups.tileTokens;
    int routes = 0, tiles = 0;
    for (int e = laneIndex(); e - laneIndex() < product.weights.count; e += kWarpSize) {
      const int count = e < product.weights.count ? next[e] : 0;
      const int first = claim(routes, count);
      int tile = claim(tiles, (count + size - 1) / size);
      for (int done = 0; done < count; done += size)
        groups.tiles[tile++] = {e, first + done, min(size, count - done)};
      if (count > 0)
        next[e] = first;
    }
    for (int tile = tiles + laneIndex(); tile < groups.tileCount; tile += kWarpSize)
      groups.tiles[tile] = {};
  }

  /// Lanes take `count` each from `total` on, in order. Returns where this lane's begin.
  __device__ static int claim(int &total, int count) {
    int end = count;
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      const int before = __shfl_up_sync(kFullWarp, end, distance);
      end += laneIndex() >= distance ? before : 0;
    }
    end += total;
    total = __shfl_sync(kFullWarp, end, kWarpSize - 1);
    return end - count;
  }
};

struct Combine {
  static constexpr int kMaxThreads = 256;
  Product down;
  Rows routes;
  Rows residual;
  Rows out;
  int width;
  bool weighs;

  __device__ void run() const {
    const int token = blockIdx.x, column = blockIdx.y * blockDim.x + threadIdx.x;
    if (column >= width)
      return;
    float sum = residual.data != nullptr ? residual.at(token, 0)[column] : 0;
#pragma unroll 8
    for (int i = 0; i < down.heads; ++i)
      if (routedMatrix(down, {token, i}) >= 0)
        sum =
            fmaf(weighs ? routes.at(token, 1)[i] : 1, down.epilogue.out.at(token, i)[column], sum);
    out.at(token, 0)[column] = sum;
  }
};

} // namespace

void run(const kernel::Route &route, Queue &queue) {
  const Route kernel = {route,
                        rowsOf(route.logits),
                        rowsOf(route.chosen),
                        rowsOf(route.out),
                        static_cast<int>(route.logits->shape[1]),
                        static_cast<int>(route.out->shape[2])};
  queue.run({.grid = static_cast<unsigned>(route.out->shape[0]),
             .block = threadsFor(kernel.experts, Route::kMaxThreads),
             .sharedBytes = kernel.sharedBytes()},
            kernel);
}

void groupRoutes(const Product &product, const Groups &groups, Queue &queue) {
  queue.run({.grid = 1,
             .block = threadsFor(product.tokens * product.heads, Group::kMaxThreads),
             .sharedBytes = product.weights.count * sizeof(int)},
            Group{product, groups});
}

void combineRoutes(const kernel::Experts &experts, const Product &down, Queue &queue) {
  const int64_t width = experts.out->shape[1];
  const unsigned threads = threadsFor(width, Combine::kMaxThreads);
  queue.run({.grid = {static_cast<unsigned>(experts.out->shape[0]),
                      static_cast<unsigned>(ceilDiv(width, threads))},
             .block = threads},
            Combine{down, rowsOf(experts.routes), rowsOf(experts.residual), rowsOf(experts.out),
                    static_cast<int>(width), !experts.weighsInput});
}

} // namespace attnrt::cuda::products
