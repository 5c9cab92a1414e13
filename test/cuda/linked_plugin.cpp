// Programs on the emulator hold the plug-in's code themselves, and load nothing.

#include "runtime/api/plugins.h"

extern "C" const attnrt::DevicePlugin attnrtDevicePlugin;

attnrt::Result<const attnrt::DevicePlugin *> attnrt::cudaPlugin() { return &attnrtDevicePlugin; }
