"""One module or package per study: settings in, result out."""
