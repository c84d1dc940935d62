from slaen_sf.cli import main

main()
