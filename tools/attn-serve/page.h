#pragma once

#include "tools/attn-serve/call.h"

namespace attnrt::serve {

/// Responds with page.html, under a policy that lets it load nothing and call only this server.
void sendChatPage(Call &call);

} // namespace attnrt::serve
