from qkernel.cli import main

raise SystemExit(main())
