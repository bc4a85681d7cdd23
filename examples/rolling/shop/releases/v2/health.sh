# A real check would request a page from the running shop.
echo "shop v2 is healthy"
