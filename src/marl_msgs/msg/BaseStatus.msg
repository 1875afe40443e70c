# Emulator -> driver. It has the fields that a driver reads from a Create 3's status topics.
bool is_docked
bool wheels_enabled
