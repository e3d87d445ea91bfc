{ global: tenon_plugin; local: *; };
